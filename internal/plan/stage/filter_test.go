package stage

import "testing"

// An archive may be all that is left of the files that the plan deletes, so a
// lack of space must stop the plan and keep the stage.
func TestDataIsNotLeftOutForLackOfSpace(t *testing.T) {
	d := &diff{content: &content{space: 1 << 20}, before: &node{}, after: &node{}}
	pair(d.before, d.after)
	d.after.add("archive", &node{Size: 2 << 20, used: 2 << 20})
	d.after.add("holes", &node{Size: 1 << 40, used: 4096})
	d.filterNew()
	if len(d.leftOut) != 1 || d.leftOut[0].Path != "holes" {
		t.Fatalf("left out %v, want only the file of holes", d.leftOut)
	}
	if d.store(d.after.child("archive")); d.err == nil {
		t.Fatal("stored more than there is room for")
	}
}
