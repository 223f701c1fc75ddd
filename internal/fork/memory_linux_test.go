package fork

import "testing"

func TestAvailableMemoryIsKnown(t *testing.T) {
	if available, err := availableMemory(); err != nil || available < 1<<20 {
		t.Errorf("got %d, %v", available, err)
	}
}
