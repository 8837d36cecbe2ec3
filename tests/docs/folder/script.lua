-- Something to profile.
repeat until os.clock() > 0.05
