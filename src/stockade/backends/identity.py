"""Who and where a program finds itself to be, on every backend."""

USER = "65534:65534"
HOSTNAME = "stockade"

ETC_FILES = {
    "/etc/passwd": f"nobody:x:{USER}:nobody:/tmp:/bin/sh\n",
    "/etc/group": "nogroup:x:65534:\n",
    "/etc/hostname": f"{HOSTNAME}\n",
    "/etc/hosts": f"127.0.0.1 localhost {HOSTNAME}\n",
    # With dns listed, looking up any other name opens a socket, and so is on record as a violation.
    "/etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}
