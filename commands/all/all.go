// Package all is the whole command table.
package all

import (
	"slices"

	"limitd/commands"
	"limitd/commands/admin"
	"limitd/commands/data"
	"limitd/commands/limits"
	"limitd/commands/pubsub"
	"limitd/commands/scripting"
)

// Table has every command. Its order is that of the reference page.
var Table = commands.NewTable(slices.Concat(
	limits.Families,
	data.Families,
	[]*commands.Family{commands.Transactions, scripting.Family, pubsub.Family},
	admin.Families,
)...)
