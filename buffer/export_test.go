package buffer

// Unnoticed calls fn, and then puts back the Spiller's entry for b. That is what a search
// sees if it reads the entry just before another goroutine's call of fn ends.
func Unnoticed[T any](b *Buffer[T], fn func()) {
	a := b.whole().array()
	m, before := a.spiller(), a.entry
	fn()
	if now := a.entry; now.used != 0 {
		m.lru[now.place].Delete(now)
		*m.stats.bytes(now.place) -= now.bytes
	}
	a.entry = before
	m.lru[before.place].ReplaceOrInsert(before)
	*m.stats.bytes(before.place) += before.bytes
}
