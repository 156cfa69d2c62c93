"""The torch plumbing that all networks share. Only `availability` may be imported where torch is lacking."""
