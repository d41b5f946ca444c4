"""The Logic, on Slicer's own MRML."""

import subprocess
import sys
import unittest

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import slicer
import vtk
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import binary_erosion
from slicer.util import arrayFromVolume

from breastdce import BreastDCEError, Settings
from breastdce.image.grid import Grid
from breastdce.io import inspect
from BreastDCERegistrationLib import SampleExam
from BreastDCERegistrationLib.Scene import Nodes
from BreastDCERegistrationLib.Scene.Inputs import inputsFrom
from BreastDCERegistrationLib.Views import Banners, Layouts
from host import studies


def oblique_phantom(folder):
    """As NIfTI files, far from the origin."""
    paths = []
    for phase, image in enumerate(studies.phantom(oblique_degrees=25.0).exam.phases):
        image = sitk.Image(image)
        image.SetOrigin(np.add(image.GetOrigin(), (70, -130, 45)))
        paths.append(folder / f"phase{phase}.nii")
        sitk.WriteImage(image, paths[-1])
    return paths


def resampled_by_slicer(volume, transform, like):
    """Through Slicer's transform and VTK's cubic B-spline reslicing, with no code of ours."""
    chain, to_ras, to_ijk = vtk.vtkGeneralTransform(), vtk.vtkMatrix4x4(), vtk.vtkMatrix4x4()
    like.GetIJKToRASMatrix(to_ras)
    volume.GetRASToIJKMatrix(to_ijk)
    chain.PostMultiply()
    for step in (to_ras, transform.GetTransformFromParent(), to_ijk):
        chain.Concatenate(step)
    reslice = vtk.vtkImageReslice(reslice_transform=chain, output_extent=like.GetImageData().GetExtent())
    spline = vtk.vtkImageBSplineCoefficients(input_data=volume.GetImageData())
    spline.SetBorderModeToMirror()
    reslice.SetInputConnection(spline.GetOutputPort())
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)
    reslice.SetInterpolator(vtk.vtkImageBSplineInterpolator(border_mode=vtk.VTK_IMAGE_BORDER_MIRROR))
    reslice.Update()
    return np.array(reslice.GetOutput().point_data[0]).reshape(arrayFromVolume(like).shape).astype(float)


def on_the_edge_of_the_field(motion, within_vox=0.01):
    """The voxels that are read from just where the field of view ends, so that rounding decides if they have data."""
    grid, per_axis = motion.grid, (3, 1, 1, 1)
    index = np.indices(grid.shape) + motion.on(grid) / grid.spacing_mm.reshape(per_axis)
    beyond = np.maximum(-index, index - (np.reshape(grid.shape, per_axis) - 1)).max(0)
    return np.abs(beyond - 0.5) < within_vox


@pytest.mark.parametrize("name", ["numba", "skimage", "matplotlib"])
def test_what_slicer_lacks_cannot_be_imported_here(name):
    with pytest.raises(ImportError):
        __import__(name)


@pytest.mark.parametrize("method", ["combined", "deenhance"])  # a B-spline transform, and a grid of vectors
def test_an_oblique_exam_agrees_with_slicers_resampling_and_with_the_command_line(logic, tmp_path, method):
    paths = oblique_phantom(tmp_path)
    volumes = [slicer.modules.volumes.logic().AddArchetypeVolume(str(path), path.stem) for path in paths]
    given = [arrayFromVolume(volume).copy() for volume in volumes]
    outputs = logic.process(volumes, method, settings=Settings(bias_compensation=False))

    assert len(outputs.correctedNodes) == len(outputs.transformNodes) == len(outputs.consistencyNodes) == 2
    for volume, values in zip(volumes, given, strict=True):
        assert_array_equal(arrayFromVolume(volume), values)
    corrected, inside = arrayFromVolume(outputs.correctedNodes[1]), studies.phantom(oblique_degrees=25.0).labels > 0
    inside &= binary_erosion(outputs.correction.phases[2].valid(), iterations=3)  # VTK treats the border otherwise
    theirs = resampled_by_slicer(volumes[2], outputs.transformNodes[1], outputs.correctedNodes[1])
    assert np.abs(given[2] - corrected)[inside].mean() > 30
    assert np.abs(theirs - corrected)[inside].max() < 1  # rounding to whole numbers accounts for 0.5

    if method == "combined":
        command = ["correct", *paths, "-o", tmp_path / "out", "--set", "bias_compensation=false"]
        subprocess.run([sys.executable, "-m", "breastdce", *command], check=True, capture_output=True)
        written = sorted((tmp_path / "out" / "corrected").iterdir())
        nodes = [outputs.baselineNode, *outputs.correctedNodes]
        for node, path, phase in zip(nodes, written, outputs.correction.phases, strict=True):
            image = sitk.ReadImage(path)
            assert Nodes.gridOf(node).matches(Grid.of(image))
            decided = ~on_the_edge_of_the_field(phase.motion)  # headers round the geometry, which can tip those
            assert decided.mean() > 0.995
            gaps = np.abs(arrayFromVolume(node) - sitk.GetArrayFromImage(image))[decided]
            assert np.mean(gaps > 1) < 0.002 and gaps.max() < 8  # of a gland at 400
    else:
        logic.review(outputs, "de-enhanced", phase=1)
        left, right = Layouts.sliceLogics()
        lesion = studies.phantom(oblique_degrees=25.0).labels == 2
        flat = arrayFromVolume(right.GetBackgroundLayer().GetVolumeNode())
        assert flat[lesion].mean() == pytest.approx(given[0][lesion].mean(), rel=0.25)
        assert arrayFromVolume(left.GetForegroundLayer().GetVolumeNode()).max() > 0.8


def test_a_sequence_under_a_transform_gives_a_sequence_in_the_world_with_its_times(logic):
    sequence, browser = studies.sequence_of(studies.volumes(), [0, 90_000, 450_000], "ms")
    turn = vtk.vtkTransform()
    turn.Translate(30, -20, 10)
    turn.RotateZ(20)
    parent = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    parent.SetMatrixTransformToParent(turn.GetMatrix())
    proxy = browser.GetProxyNode(sequence)
    proxy.SetAndObserveTransformNodeID(parent.GetID())
    region = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode")
    region.SetCenter(turn.TransformPoint(Nodes.flipped(studies.phantom().lesions[0].centre_lps)))
    region.SetSize(120, 120, 120)
    outputs = logic.process(proxy, region=region)  # an ROI that missed the moved volume would be refused

    result = outputs.sequenceNode
    assert [result.GetNthIndexValue(frame) for frame in range(3)] == ["0", "90000", "450000"]
    assert (result.GetIndexName(), result.GetIndexUnit()) == ("time", "ms")
    assert outputs.correction.exam.times_s == [0, 90, 450]
    assert_array_equal(arrayFromVolume(result.GetNthDataNode(2)), arrayFromVolume(outputs.correctedNodes[1]))
    for node in (result.GetNthDataNode(1), outputs.correctedNodes[0]):
        assert_allclose(node.GetOrigin(), turn.TransformPoint(proxy.GetOrigin()), atol=1e-4)
    logic.review(outputs, phase=2)
    assert outputs.get("Browser").GetSelectedItemNumber() == 2
    assert outputs.get("Proxy").GetAttribute(Banners.CAPTION) == "Phase 2 corrected"  # and so would a warning be
    outputs.remove()
    assert slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode") == [proxy]


def test_a_bending_parent_transform_is_resampled_without_changing_the_input(logic):
    volume = studies.volumes()[0]
    grid, values = Nodes.gridOf(volume), arrayFromVolume(volume).copy()
    shift = np.zeros((3, *grid.shape))
    shift[2] = 2 * grid.spacing_mm[2]
    parent = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    parent.SetAndObserveTransformToParent(Nodes.gridTransform(shift, grid))
    moved_grid, moved = Nodes.inWorld(volume, parent)

    def centre(values, grid):
        return grid.index_to_lps(np.average(np.argwhere(np.ones(grid.shape)), 0, (values > 150).ravel()))

    assert_allclose(centre(moved, moved_grid) - centre(values, grid), grid.axes_lps @ shift[:, 0, 0, 0], atol=0.5)
    assert_array_equal(arrayFromVolume(volume), values)


def test_a_multi_volume_gives_one_phase_for_each_component(logic, tmp_path):
    volumes = studies.volumes()
    frames = [arrayFromVolume(volume).copy() for volume in volumes]
    node = studies.multi_volume_of(volumes, [36000000.0, 36090000.0, 36450000.0])
    loaded = inputsFrom(node)
    assert loaded.timesS == [0, 90, 450] and loaded.index.values == ["0.0", "90.0", "450.0"]
    list(loaded.send(tmp_path))
    assert_array_equal(np.load(tmp_path / "Input2.npy"), frames[2])


@pytest.mark.parametrize(("values", "unit"), [([0, 1, 2], "s"), ([0, 90, 180], ""), ([0, 90, 180], "degrees")])
def test_an_index_that_is_no_clock_gives_no_times(logic, values, unit):
    assert inputsFrom(studies.sequence_of(studies.volumes(), values, unit)[0]).timesS is None


def test_bad_input_is_refused_with_its_cause(logic, tmp_path):
    pre, post, _ = studies.volumes()
    stranger = studies.volumes()[1]
    empty = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Nothing")
    box = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode")
    first, second = (studies.dicom_study(tmp_path, patient, load=True) for patient in ("P1", "P2"))
    count = slicer.mrmlScene.GetNumberOfNodes()
    for inputs, options, cause in [
        ([pre], {}, "at least two"),
        ([pre, pre], {}, "twice"),
        ([pre, None], {}, "list of volume nodes"),
        ([pre, empty], {}, "Nothing is empty"),
        ([pre, stranger], {}, "different studies"),
        ([first[2], second[3]], {}, "different patients"),
        ([pre, post], {"method": "magic"}, "one of combined"),
        ([pre, post], {"times": "0, 90, 180"}, "2 phases, but times for 3"),
        ([pre, post], {"region": box}, "draw"),
        (tmp_path / "absent", {}, "absent"),
    ]:
        with pytest.raises(BreastDCEError, match=cause):
            logic.process(inputs, **options)
    assert slicer.mrmlScene.GetNumberOfNodes() == count


def test_a_turned_roi_is_the_same_region_for_fitting_and_for_measuring(logic):
    grid, box = studies.phantom().grid, slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode")
    box.SetSize(41, 30.5, 13)
    turn = vtk.vtkTransform()
    turn.Translate(Nodes.flipped(grid.index_to_lps([9.3, 20.1, 25.2])))
    turn.RotateWXYZ(30, 1, 2, 3)
    box.SetAndObserveObjectToNodeMatrix(turn.GetMatrix())
    selection = Nodes.selectionOf(box, None, grid)
    voxels = np.argwhere(np.ones(grid.shape))
    inside = [box.IsPointInROIWorld(point) for point in Nodes.flipped(grid.index_to_lps(voxels))]
    assert_array_equal(selection.indices(), voxels[inside])
    assert_array_equal(selection.segment(grid, Nodes.regionImage(box, None)).indices(), voxels[inside])


def test_loaded_dicom_goes_back_out_as_dicom_of_the_same_study(logic, tmp_path):
    late, _, pre, early = studies.dicom_study(tmp_path / "study, é", load=True)
    outputs = logic.process([pre, early, late])
    assert outputs.correction.exam.times_s == [0, 90, 450]
    logic.export(outputs, "dicom", tmp_path / "out")
    written = [pydicom.dcmread(path) for path in (tmp_path / "out").rglob("*.dcm")]
    sources = {item.ReferencedSOPInstanceUID for data in written for item in data.get("SourceImageSequence", ())}
    assert {data.Modality for data in written} >= {"MR", "SEG", "SR"}
    assert {data.PatientID for data in written} == {"P1"}
    assert sources >= set(early.GetAttribute("DICOM.instanceUIDs").split())
    with pytest.raises(BreastDCEError, match="exists already"):
        logic.export(outputs, "dicom", tmp_path / "out")


def test_a_single_slice_with_a_later_reference_can_be_reviewed(logic):
    volumes = SampleExam.loadPhantom(shape=(1, 64, 64), spacing_mm=2.0, breasts="left", phases=3)
    outputs = logic.process(volumes, settings=Settings(reference=1))
    assert outputs.verdicts[1].kind == "reference" and outputs.consistencyNodes[0] is None
    assert_array_equal(arrayFromVolume(outputs.correctedNodes[0]), arrayFromVolume(volumes[1]))
    for mode in ("consistency", "volume change", "quadrants", "projection", "curve type"):
        review = logic.review(outputs, mode)
        review.show(arrows="slices")
        assert review.isOnScreen()


def test_ctest_finds_the_self_test():
    assert unittest.TestLoader().loadTestsFromName("BreastDCERegistration").countTestCases() == 1


def test_slicer_moves_tissue_as_we_do_with_a_linear_spline(logic):
    settings = Settings(method="deenhance").changed({"deenhance.degree": 1})
    outputs = logic.process(studies.volumes(), settings=settings)
    motion, transform = outputs.correction.phases[2].motion, outputs.transformNodes[1].GetTransformFromParent()
    voxels = np.argwhere(studies.phantom().labels > 0)[::20]
    points = Nodes.flipped(motion.grid.index_to_lps(voxels))
    ours = Nodes.flipped(motion.on(motion.grid)[:, *voxels.T].T @ motion.grid.axes_lps.T)
    assert_allclose([transform.TransformPoint(point) for point in points], points + ours, atol=0.05)


def test_nodes_and_files_of_the_same_names_give_the_same_phases(logic, tmp_path):
    names = ["t2", "t1", "t0", "t1 voi", "scout"]
    for name, image in zip(names, [*studies.phantom().exam.phases[::-1], *studies.phantom().exam.phases], strict=False):
        sitk.WriteImage(image, path := tmp_path / f"{name}.nrrd")
        slicer.modules.volumes.logic().AddArchetypeVolume(str(path), name)
    assert [phase.name for phase in logic.parameters.inputs().phases] == ["t0", "t1", "t2"]
    assert [phase.label for phase in inspect(tmp_path).phases] == ["t0.nrrd", "t1.nrrd", "t2.nrrd"]
