"""Binary formats are unpacked in a worker process, with limits on its memory and time.

Their libraries trust the sizes that a file declares. A file of a few kilobytes can request
terabytes or abort the process, which on a server all users share.
"""
