"""Exits with 0 if the HTTP URL given as the only argument answers 200.

A container runs this every few seconds, so it imports only the standard library.
"""

import sys
import urllib.request

if __name__ == "__main__":
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        direct.open(sys.argv[1], timeout=5).close()
    except OSError as error:
        sys.exit(str(error))
