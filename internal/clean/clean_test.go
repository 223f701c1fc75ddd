package clean

import (
	"testing"
	"time"

	"sbx/internal/config"
)

func TestLargeItemPushesNoOthersOut(t *testing.T) {
	c, now := &Cleaner{Config: new(config.Config)}, time.Now()
	c.Config.Keep.MaxSize = 10
	newestFirst := []struct {
		Item
		due bool
	}{
		{Item{Kind: Output, Project: "a", Size: 2}, false},
		{Item{Kind: Plans, Project: "a", Size: 11}, true},
		{Item{Kind: Snapshots, Project: "a", Size: 2}, false},
		{Item{Kind: Snapshots, Project: "a", Size: 9}, true},
		{Item{Kind: Snapshots, Project: "a", Size: 1}, true}, // or it would keep the files of the last
		{Item{Kind: Snapshots, Project: "b", Size: 6}, false},
		{Item{Kind: Output, Project: "b", Size: 1}, true},
	}
	var items []*Item
	for i, row := range newestFirst {
		row.ended, row.keep = now.Add(-time.Duration(i)*time.Second), time.Hour
		items = append(items, &row.Item)
	}
	c.markDue(items, now)
	for i, item := range items {
		if item.Due != newestFirst[i].due {
			t.Errorf("item %d is due: %v", i, item.Due)
		}
	}
}
