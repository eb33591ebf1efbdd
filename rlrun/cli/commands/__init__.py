"""One module a command. Each defines `command`, and imports what is slow inside it."""
