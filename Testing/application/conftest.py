collect_ignore = ["hosted"]  # test_in_slicer.py runs those inside the test host
