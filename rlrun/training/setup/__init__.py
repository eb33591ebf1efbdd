"""From a config to a trainer that is ready."""
