"""Making agents of other agents. The methods of `Runnable` lead here, each to a short function on `ctx`."""
