// Package bytesize reads and writes amounts of memory.
package bytesize

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// As in Redis's configuration, k is 1000 and kb is 1024.
var units = map[string]float64{
	"": 1, "b": 1,
	"k": 1e3, "kb": 1 << 10, "ki": 1 << 10, "kib": 1 << 10,
	"m": 1e6, "mb": 1 << 20, "mi": 1 << 20, "mib": 1 << 20,
	"g": 1e9, "gb": 1 << 30, "gi": 1 << 30, "gib": 1 << 30,
	"t": 1e12, "tb": 1 << 40, "ti": 1 << 40, "tib": 1 << 40,
}

// Parse reads an amount such as 1048576, 512mb or 1.5GiB.
func Parse(text string) (int64, error) {
	text = strings.ToLower(text)
	number := strings.TrimRight(text, "bgikmt")
	value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	unit, known := units[text[len(number):]]
	if bytes := value * unit; err == nil && known && bytes >= 0 && bytes < math.MaxInt64/2 {
		return int64(bytes), nil
	}
	return 0, errors.New("use an amount such as 512mb or 2GiB")
}

// Format writes an amount as Redis's INFO does, such as 1.50G.
func Format(bytes int64) string {
	if bytes < 1<<10 {
		return fmt.Sprintf("%dB", bytes)
	}
	value, prefixes := float64(bytes)/(1<<10), "KMGTPE"
	for ; value >= 1<<10; prefixes = prefixes[1:] {
		value /= 1 << 10
	}
	return fmt.Sprintf("%.2f%c", value, prefixes[0])
}
