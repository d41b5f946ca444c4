"""The names in a result folder."""

FORMAT_VERSION = 2

CORRECTED = "corrected"
TRANSFORMS = "transforms"
MAPS = "maps"
ALSO = "also"
MASKS = "masks"
TABLES = "tables"
DICOM = "dicom"
RECORD = "correction.npz"
PICTURE = "before_after.png"
THUMBNAIL = "thumbnail.jpg"
REPORT = "report.html"
SUMMARY = "summary.json"  # arrives last and leaves first: a folder without it is no result

ENTRIES = (CORRECTED, TRANSFORMS, MAPS, ALSO, MASKS, TABLES, DICOM, RECORD, PICTURE, THUMBNAIL, REPORT, SUMMARY)

MANIFEST = ".breastdce.json"  # lists the files that we wrote, the only ones that we ever delete
CHANGED = "changed"  # keeps results that were edited and then replaced
LOCK = ".breastdce.lock"
STAGING = ".incomplete"
