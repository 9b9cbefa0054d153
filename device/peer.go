package device

// CanAccessPeer reports whether d's kernels can be given the memory of peer, as
// they can over NVLink or a shared PCIe switch. Copies work either way.
func (d *Device) CanAccessPeer(peer *Device) (bool, error) {
	return d.core().CanAccessPeer(peer.core())
}

// EnablePeerAccess lets d's kernels read and write peer's memory, from any of
// Weir's resources and whenever it was allocated. It works one way, lasts as
// long as both are open, and may be repeated. Where CanAccessPeer says no, the
// error is ErrUnsupported.
//
// It may wait for the work on peer, so call it when the program starts.
func (d *Device) EnablePeerAccess(peer *Device) error {
	return d.core().EnablePeerAccess(peer.core())
}
