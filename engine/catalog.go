package engine

// Catalog is named values outside the keyspace that the change feed carries too.
type Catalog interface {
	// Restore sets a value that the catalog once noted, without noting it again.
	Restore(name, value []byte) error
	// All yields every name with its value, which are valid only until the next.
	All(yield func(name, value []byte) bool)
}

// CatalogID names a catalog. The values are part of the stored format.
type CatalogID uint8

// The catalogs.
const (
	PolicyCatalog CatalogID = iota
	ScriptCatalog

	catalogCount = iota
)

// Attach makes c the catalog with that id. Call it before the store is used.
func (s *Store) Attach(id CatalogID, c Catalog) { s.catalogs[id] = c }

// Note tells the change feed a value of a catalog, or its removal if value is nil.
func (s *Store) Note(id CatalogID, name, value []byte) {
	op := OpPut
	if value == nil {
		op = OpDelete
	}
	s.feed.note(op, spaceCount+space(id), name, value)
}
