"""What the rest needs from the machine: the cache, atomic files, downloads, processes, memory."""
