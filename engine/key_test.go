package engine

import "testing"

func TestSlots(t *testing.T) {
	// As Redis's CLUSTER KEYSLOT gives them.
	for name, want := range map[string]uint16{
		"": 0, "123456789": 0x31c3, "foo": 12182, "somekey": 11058, "{foo}bar": 12182, "a{foo}{b}": 12182, "foo{hash_tag}": 2515,
	} {
		if got := slotOf([]byte(name)); got != want {
			t.Errorf("%q: slot %d, want %d", name, got, want)
		}
	}
	if whole := "foo{}{bar}"; slotOf([]byte(whole)) != crc16([]byte(whole))%Slots {
		t.Error("empty braces are no hash tag")
	}
}
