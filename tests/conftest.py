"""What the tests of every area need. It also puts this folder, with `peer`, on the path."""

import signal

# A job that a script starts in the background ignores SIGINT, so tests of Ctrl-C would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
