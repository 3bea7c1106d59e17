"""likelier beside its peers. Run `make bench`, or `make bench ONLY=nb` for some cases."""
