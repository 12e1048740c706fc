package exactjson

import "cmp"

// Selection is a set of paths into a JSON value, stored as a tree. Where a path meets a list, it
// continues in each item, so "items", "id" selects the id of every item. The zero Selection selects
// nothing, and a nil one selects everything.
type Selection struct {
	all    bool
	fields map[string]*Selection
	each   *Selection // what is selected in every item of a list, or every member of an object
}

// Each is the step of a path that stands for every item of a list or member of an object. It is
// not valid UTF-8, so no key equals it.
const Each = "\xff*"

// Add selects the whole value at a path.
func (s *Selection) Add(path ...string) { s.at(path).all = true }

// Graft selects at a path what other selects.
func (s *Selection) Graft(path []string, other *Selection) { s.at(path).Merge(other) }

// Merge adds everything that other selects to s.
func (s *Selection) Merge(other *Selection) {
	if s.all = s.all || other.isAll(); s.all {
		return
	}
	for key, below := range other.fields {
		s.Graft([]string{key}, below)
	}
	if other.each != nil {
		s.Graft([]string{Each}, other.each)
	}
}

func (s *Selection) at(path []string) *Selection {
	for _, key := range path {
		if key == Each {
			s.each = cmp.Or(s.each, &Selection{})
			s = s.each
			continue
		}
		if s.fields == nil {
			s.fields = map[string]*Selection{}
		}
		if s.fields[key] == nil {
			s.fields[key] = &Selection{}
		}
		s = s.fields[key]
	}
	return s
}

func (s *Selection) isAll() bool { return s == nil || s.all }

// Member returns the selection within an object's member, and whether the member is selected at
// all.
func (s *Selection) Member(key string) (*Selection, bool) {
	if s.isAll() {
		return nil, true
	}
	below := union(s.fields[key], s.each)
	return below, below != nil
}

// Item returns the selection within each item of a list.
func (s *Selection) Item() *Selection {
	if s.isAll() || s.each == nil {
		return s
	}
	return union(&Selection{fields: s.fields}, s.each)
}

// ItemOrSelf returns the selection for a value that may or may not turn out to be an item of a list.
func (s *Selection) ItemOrSelf() *Selection {
	if s.isAll() {
		return s
	}
	return union(s, s.each)
}

// union merges two selections without changing either. Here, nil means that nothing is selected.
func union(a, b *Selection) *Selection {
	if a == nil || b == nil {
		return cmp.Or(a, b)
	}
	both := &Selection{}
	both.Merge(a)
	both.Merge(b)
	return both
}

// Cut returns the selected parts of a value, and whether anything in it is selected. It is for
// selections that have no Each.
func (s *Selection) Cut(value any) (any, bool) {
	if s.isAll() || s.fields == nil {
		return value, s.isAll()
	}
	switch v := value.(type) {
	case Object:
		selected := make(Object, len(s.fields))
		for key, below := range s.fields {
			if member, present := v[key]; present {
				if kept, ok := below.Cut(member); ok {
					selected[key] = kept
				}
			}
		}
		return selected, true
	case []any:
		selected := make([]any, 0, len(v))
		for _, item := range v {
			if kept, ok := s.Cut(item); ok {
				selected = append(selected, kept)
			}
		}
		return selected, true
	}
	return nil, value == nil
}
