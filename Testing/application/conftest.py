collect_ignore = ["desktop", "hosted"]  # test_in_desktop.py and test_in_slicer.py run those inside Slicer and the host
