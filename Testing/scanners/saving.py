"""Saving images as classic or Enhanced DICOM files, in any transfer syntax."""

import shutil
import struct
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path

import gdcm
import numpy as np
import pydicom
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

from scanners.forms import SYNTAXES, Form, images_of

CLEAN = Form()
_GROUPS = {  # functional group: {its attribute: the classic one}
    "PixelMeasuresSequence": {"PixelSpacing": "PixelSpacing", "SliceThickness": "SliceThickness"},
    "PlaneOrientationSequence": {"ImageOrientationPatient": "ImageOrientationPatient"},
    "PlanePositionSequence": {"ImagePositionPatient": "ImagePositionPatient"},
    "FrameContentSequence": {
        "TemporalPositionIndex": "TemporalPositionIdentifier",
        "FrameAcquisitionDateTime": "AcquisitionDateTime",
    },
    "PixelValueTransformationSequence": {"RescaleSlope": "RescaleSlope", "RescaleIntercept": "RescaleIntercept"},
    "MRImageFrameTypeSequence": {"FrameType": "ImageType"},
    "MREchoSequence": {"EffectiveEchoTime": "EchoTime"},
    "MRTimingAndRelatedParametersSequence": {"RepetitionTime": "RepetitionTime", "FlipAngle": "FlipAngle"},
    "CardiacSynchronizationSequence": {"NominalCardiacTriggerDelayTime": "TriggerTime"},
}


def write_study(folder, form=CLEAN, images=None):
    """Returns the path to read."""
    save(folder, images_of(form) if images is None else images, form)
    if not form.zipped:
        return folder
    archive = shutil.make_archive(str(folder), "zip", folder)
    shutil.rmtree(folder)
    return Path(archive)


def save(folder, images, form=CLEAN):
    """Files get names that say nothing and no extension. Returns each image's file."""
    files = defaultdict(list)
    for number, image in enumerate(images):
        series = image.tags["SeriesInstanceUID"]
        files[
            {"classic": number, "file_per_volume": (series, image.phase), "file_per_series": series}[form.packing]
        ].append(image)
    random, paths = np.random.default_rng(1), {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # some forms break the standard on purpose
        for own in files.values():
            path = Path(folder, f"D{random.integers(3)}", f"I{random.integers(10**9)}")
            path.parent.mkdir(parents=True, exist_ok=True)
            own = [own[index] for index in random.permutation(len(own))]
            _write(_dataset(own[0].tags) if form.packing == "classic" else _enhanced(own), own, form, path)
            paths |= {id(image): path for image in own}
    return [paths[id(image)] for image in images]


def _dataset(tags):
    dataset = Dataset()
    for key, value in tags.items():
        if isinstance(key, str):
            setattr(dataset, key, value)
        else:
            creator, group, element, vr = key
            dataset.private_block(group, "ANOTHER CREATOR", create=True)  # so that the maker's block is not the first
            dataset.private_block(group, creator, create=True).add_new(element, vr, value)
    return dataset


def _enhanced(images):
    """Groups that all frames share go in the shared sequence. Philips repeats the position, half a voxel off."""
    frames = [dict(image.tags) for image in images]
    for tags in frames:
        if "AcquisitionTime" in tags:
            date = tags.pop("AcquisitionDate", "20240229").replace(".", "")
            tags["AcquisitionDateTime"] = date + tags.pop("AcquisitionTime").replace(":", "")
    shared, per_frame = Dataset(), [Dataset() for _ in frames]
    for tags, group in zip(frames, per_frame, strict=True):
        if tags["Manufacturer"].startswith("Philips"):
            private = {key: tags.pop(key) for key in list(tags) if not isinstance(key, str)}
            private["ImagePositionPatient"] = [round(mm + 0.5, 6) for mm in tags["ImagePositionPatient"]]
            block = group.private_block(0x2005, "Philips MR Imaging DD 005", create=True)
            block.add_new(0x0F, "SQ", [_dataset(private)])
    for name, attributes in _GROUPS.items():
        macros = [{new: tags.pop(old) for new, old in attributes.items() if old in tags} for tags in frames]
        homes = [shared] if all(macro == macros[0] for macro in macros) else per_frame
        for home, macro in zip(homes, macros, strict=False):
            setattr(home, name, [_dataset(macro)])
    top = frames[0]
    scanning, options = top.pop("ScanningSequence"), top.pop("ScanOptions")
    del top["SequenceVariant"]
    top["EchoPulseSequence"] = "GRADIENT" if scanning == "GR" else "SPIN"
    top["EchoPlanarPulseSequence"] = "YES" if scanning == "EP" else "NO"
    top["SpectrallySelectedSuppression"] = "FAT" if options == "FS" else "NONE"
    top["ImageType"] = ["MIXED", "PRIMARY", "DYNAMIC", "NONE"]
    top |= {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": per_frame}
    return _dataset(top | {"NumberOfFrames": len(images)})


def _write(dataset, images, form, path):
    syntax, pixels = SYNTAXES[form.syntax], np.stack([image.pixels for image in images])
    dataset.SOPClassUID = uid.MRImageStorage if form.packing == "classic" else uid.EnhancedMRImageStorage
    dataset.SamplesPerPixel, dataset.PhotometricInterpretation = 1, "MONOCHROME2"
    dataset.Rows, dataset.Columns = pixels.shape[1:]
    dataset.BitsAllocated, dataset.HighBit = 16, dataset.BitsStored - 1
    dataset.PixelRepresentation = int(pixels.dtype.kind == "i")
    if syntax.is_compressed and pixels.dtype.kind == "u":
        pixels = pixels & (1 << dataset.BitsStored) - 1
    dataset.add_new("PixelData", "OW", (pixels if syntax.is_little_endian else pixels.byteswap()).tobytes())
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian if syntax.is_compressed else syntax
    if syntax == uid.JPEGLosslessSV1:
        dataset["PixelData"] = _jpeg_lossless(dataset)
        dataset.file_meta.TransferSyntaxUID = syntax
    elif syntax.is_compressed:
        dataset.compress(syntax, generate_instance_uid=False)
    pydicom.dcmwrite(path, dataset, enforce_file_format=True)
    if not form.preamble:  # with Implicit VR, old archives leave out the file meta information too
        data = path.read_bytes()
        meta_bytes = 12 + struct.unpack_from("<I", data, 140)[0] if form.syntax == "implicit" else 0
        path.write_bytes(data[132 + meta_bytes :])


def _jpeg_lossless(dataset):
    """pydicom has no encoder for it."""
    bare = dataset.group_dataset(0x0028)
    bare.SOPClassUID, bare.SOPInstanceUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage, "2.25.1"
    bare["PixelData"], bare.file_meta = dataset["PixelData"], FileMetaDataset(dataset.file_meta)
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/image.dcm"
        bare.save_as(path, enforce_file_format=True)
        reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
        reader.SetFileName(path)
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.JPEGLosslessProcess14_1))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFileName(path)
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
        del reader, writer  # Windows cannot delete a file that they hold open
        return pydicom.dcmread(path)["PixelData"]
