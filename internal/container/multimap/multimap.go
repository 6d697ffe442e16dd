// Package multimap is a map in which a key has any number of values, though mostly one.
package multimap

import "slices"

// A Map holds each key's values in the order in which they were added. Index it to read
// them. A loop over a key's values may add and remove some, and still sees the old ones.
type Map[K, V comparable] map[K][]V

// Add gives a key a further value.
func (m Map[K, V]) Add(key K, value V) { m[key] = append(m[key], value) }

// Remove takes a value from a key, if the key has it.
func (m Map[K, V]) Remove(key K, value V) {
	values := m[key]
	i := slices.Index(values, value)
	switch {
	case i < 0:
	case len(values) == 1:
		delete(m, key)
	default:
		m[key] = slices.Concat(values[:i], values[i+1:])
	}
}

// First returns a key's oldest value, or the zero value if it has none.
func (m Map[K, V]) First(key K) V {
	return m.Find(key, func(V) bool { return true })
}

// Find returns the oldest of a key's values that fits, or the zero value if none does.
func (m Map[K, V]) Find(key K, fits func(V) bool) V {
	for _, value := range m[key] {
		if fits(value) {
			return value
		}
	}
	var none V
	return none
}
