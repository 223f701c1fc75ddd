package headless

import (
	"encoding/json"
	"errors"
)

// decode leaves a field of an unexpected type empty and reads the others: the
// agents' formats change, and one name has different types in different events.
func decode[T any](data []byte) (T, error) {
	var v T
	err := json.Unmarshal(data, &v)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && mismatch.Field != "" {
		return v, nil
	}
	return v, err
}

// A boundedList keeps the first items of an array. A line of "[0,0,0,..." would
// otherwise take sixty times its size in memory.
type boundedList[T any] []T

// UnmarshalJSON reads anything but an array as an empty list.
func (l *boundedList[T]) UnmarshalJSON(data []byte) error {
	items, _ := decode[[256]*T](data)
	*l = nil
	for _, item := range items {
		if item != nil {
			*l = append(*l, *item)
		}
	}
	return nil
}
