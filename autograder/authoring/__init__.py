"""From an instructor's reference to stubs, notebooks and releases, and the proof of them."""
