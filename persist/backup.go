package persist

import (
	"errors"
	"fmt"
	"io/fs"
)

// Backup saves, and makes a data directory that holds just that snapshot. It returns the path. Tables
// never change, so the backup shares them through hard links and takes next to no time.
func (d *Dir) Backup() (path string, err error) {
	d.writing <- struct{}{}
	defer func() { <-d.writing }()
	if err := d.save(); err != nil {
		return "", err
	}
	path = d.join("backups", fmt.Sprintf("%s-%d", d.Status().LastSave.UTC().Format("20060102T150405Z"), d.head.number))
	unfinished := d.join("backups", "unfinished")
	db := d.db
	number := d.head.number
	return path, db.call(func() error {
		if _, err := d.FS.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			return err // nil: this very snapshot has its backup
		}
		if err := errors.Join(d.FS.RemoveAll(unfinished), d.FS.MkdirAll(unfinished, dirMode)); err != nil {
			return err
		}
		if err := db.pebble.Checkpoint(d.FS.PathJoin(unfinished, databaseName)); err != nil {
			return err
		}
		if err := errors.Join(writeMarker(d.FS, unfinished, number, true), d.syncDir(unfinished), d.syncDir(d.Path)); err != nil {
			return err
		}
		return d.publish(unfinished, path)
	})
}
