collect_ignore = ["on_four_devices.py"]  # test_devices.py runs it, in a process of its own.
