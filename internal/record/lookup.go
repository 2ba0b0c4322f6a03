package record

// Sibling returns the record for a name in r's provider, creating it if need be.
func (r *Record) Sibling(name string) (*Record, error) {
	if name == r.name {
		return r, nil
	}
	return r.source.record(name)
}

// Named returns the record for a name in the newest provider that has one, or nil.
func Named(name string) (newest *Record) {
	for s := range living {
		s.mu.Lock()
		if r := s.byName[name]; r != nil {
			newest = r
		}
		s.mu.Unlock()
	}
	return newest
}
