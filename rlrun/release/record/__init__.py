"""The release record, and the releases/ folder."""
