package engine

import (
	"fmt"

	"limitd/engine/feed"
)

// Catalog is named values outside the keyspace that the change feed carries too.
type Catalog interface {
	// Restore sets a value that a catalog of this kind once noted, or removes it if value is nil. It notes nothing.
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
	HistoryCatalog

	catalogCount = iota
)

// Attach makes c the catalog with that id. Call it before the store is used.
func (s *Store) Attach(id CatalogID, c Catalog) { s.catalogs[id] = c }

// KeepCatalogsApart takes the catalogs out of the change feed, because something else keeps them. Call it before the
// store is used.
func (s *Store) KeepCatalogsApart() { s.catalogsApart = true }

// Note tells the change feed a value of a catalog, or its removal if value is nil.
func (s *Store) Note(id CatalogID, name, value []byte) {
	op := feed.OpPut
	if value == nil {
		op = feed.OpDelete
	}
	if !s.catalogsApart {
		s.feed.Note(op, spaceCount+space(id), name, value)
	}
}

func (s *Store) catalog(id CatalogID) (Catalog, error) {
	if id >= catalogCount || s.catalogs[id] == nil {
		return nil, fmt.Errorf("unknown catalog %d", id)
	}
	return s.catalogs[id], nil
}

// SetInCatalog restores a value and notes it.
func (s *Store) SetInCatalog(id CatalogID, name, value []byte) error {
	c, err := s.catalog(id)
	if err == nil {
		err = c.Restore(name, value)
	}
	if err == nil {
		s.Note(id, name, value)
	}
	return err
}

// CopyCatalogs returns all that the catalogs hold.
func (s *Store) CopyCatalogs() (all feed.Changes) {
	for id, catalog := range s.catalogs {
		if catalog != nil {
			for name, value := range catalog.All {
				all = all.With(feed.OpPut, spaceCount+space(id), 0, name, value)
			}
		}
	}
	return all
}
