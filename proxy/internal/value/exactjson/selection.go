package exactjson

// Selection is a set of paths into a JSON value, stored as a tree. Where a path meets a list, it
// continues in each item, so "items", "id" selects the id of every item. The zero Selection selects
// nothing, and a nil one selects everything.
type Selection struct {
	all    bool
	fields map[string]*Selection
}

// Add selects the whole value at a path.
func (s *Selection) Add(path ...string) { s.at(path).all = true }

// Merge adds everything that other selects to s.
func (s *Selection) Merge(other *Selection) {
	if s.all = s.all || other.isAll(); s.all {
		return
	}
	for key, below := range other.fields {
		s.at([]string{key}).Merge(below)
	}
}

func (s *Selection) at(path []string) *Selection {
	for _, key := range path {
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

// member returns the selection within an object's member, and whether the member is selected at
// all.
func (s *Selection) member(key string) (*Selection, bool) {
	if s.isAll() {
		return nil, true
	}
	below, selected := s.fields[key]
	return below, selected
}

// Cut returns the selected parts of a value, and whether anything in it is selected.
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
