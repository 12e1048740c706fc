package scenario

import (
	"countersign/proxy/internal/config"
	"countersign/proxy/internal/value/exactjson"
	"countersign/proxy/internal/value/xmltree"
	"countersign/proxy/internal/value/yamlfile"
)

func checkXML(tree *yamlfile.Node) {
	if !tree.Present() {
		return
	}
	config.CheckXML(tree)
	if _, err := encodeXML(tree); err != nil {
		tree.Errorf("%v", err)
	}
}

func encodeXML(tree *yamlfile.Node) (string, error) {
	members, _ := ordered(tree).(xmltree.Members)
	return xmltree.Encode(members)
}

func ordered(n *yamlfile.Node) any {
	switch {
	case n.IsMapping():
		members := xmltree.Members{}
		for key, child := range n.Entries() {
			members = append(members, xmltree.Member{Key: key, Value: ordered(child)})
		}
		return members
	case n.IsSequence():
		items := make([]any, len(n.Items()))
		for i, item := range n.Items() {
			items[i] = ordered(item)
		}
		return items
	}
	return n.Value()
}

// treeOf reads a document as a reply is read, so prefixes and namespaces do not count in a
// comparison. A body that is not XML compares as null.
func treeOf(document string) any {
	tree, err := xmltree.Decode([]byte(document), xmltree.Options{Limits: exactjson.Generous})
	if err != nil {
		return nil
	}
	return tree
}
