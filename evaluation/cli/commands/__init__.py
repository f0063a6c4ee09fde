"""The commands' arguments. Each imports what it needs when it is called, to keep --help quick."""
