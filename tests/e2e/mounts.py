"""Stand-ins for network file systems, as libraries that the launcher loads before libc."""

PRELUDE = """
    #define _GNU_SOURCE
    #include <dlfcn.h>
    #include <errno.h>
    #include <fcntl.h>
    #include <stdio.h>
    #include <string.h>
    #include <unistd.h>
"""
#: As on GPFS between nodes: a lock always succeeds, and a rename takes its time.
WITHOUT_LOCKS = """
    int flock(int file, int how) { return 0; }
    int rename(const char *from, const char *to) {
      usleep(1000);
      return renameat(AT_FDCWD, from, AT_FDCWD, to);
    }
"""
#: As on Mountpoint for S3, where a file also takes no more writes once it has been flushed.
WITHOUT_RENAME = """
    #include <stdlib.h>
    int rename(const char *from, const char *to) {
      if (strstr(to, "/out/")) return errno = ENOSYS, -1;
      return renameat(AT_FDCWD, from, AT_FDCWD, to);
    }
    int fdatasync(int file) { abort(); }
"""
#: As on NFS, only what has been flushed outlives the node. That goes to the file "stored".
STORING_LATE = """
    #include <sys/sendfile.h>
    int fdatasync(int file) {
      off_t from = 0;
      int copy = open("storing", O_WRONLY | O_CREAT | O_TRUNC, 0600);
      while (sendfile(copy, file, &from, 1 << 20) > 0) {}
      close(copy);
      return rename("storing", "stored");
    }
"""


def mounted(space, behaviour):
    """The environment in which profrun meets it."""
    source = space.script(PRELUDE + behaviour, "mount.c")
    space.plain("cc", "-shared", "-fPIC", source, "-o", "mount.so")
    return {"LD_PRELOAD": space.path / "mount.so"}
