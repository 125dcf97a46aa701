"""One file for each thing that is measured. A measure takes a `Plan` and adds to a `Report`."""
