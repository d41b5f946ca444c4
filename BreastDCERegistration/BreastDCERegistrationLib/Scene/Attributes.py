"""The attributes that we give to nodes. Scenes store these names."""

OURS = "BreastDCE.Output"
TIME = "BreastDCE.TimeS"  # of a volume: seconds from the start of the first phase
CAPTION, WARNING, KEY = "BreastDCE.Caption", "BreastDCE.Warning", "BreastDCE.Key"  # shown over a volume
LEGEND = "BreastDCE.Legend"  # marks our colour legends
