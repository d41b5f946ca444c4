"""The contestants: this project's methods and the public tools a user would pick instead.

A contestant takes the pre- and post-contrast images and a scratch folder, and does what a user
needs: estimate the motion and resample the post-contrast image. That call is what gets timed.
It returns a function that yields the displacement field afterwards, off the clock.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import breastdce
from breastdce.settings import METHODS

# (z, y, x, 3) in LPS millimetres: the tissue at p in `pre` lies at p + field[p] in `post`.
Field = np.ndarray
Contestant = Callable[[sitk.Image, sitk.Image, Path], Callable[[], Field]]


def field_of(transform: sitk.Transform, grid: sitk.Image) -> Field:
    geometry = grid.GetSize(), grid.GetOrigin(), grid.GetSpacing(), grid.GetDirection()
    return sitk.GetArrayFromImage(sitk.TransformToDisplacementField(transform, sitk.sitkVectorFloat32, *geometry))


def _write_pair(pre: sitk.Image, post: sitk.Image, folder: Path) -> tuple[str, str]:
    paths = str(folder / "pre.nii"), str(folder / "post.nii")
    for image, path in zip((pre, post), paths, strict=True):
        sitk.WriteImage(sitk.Cast(image, sitk.sitkFloat32), path)
    return paths


def uncorrected(pre: sitk.Image, post: sitk.Image, folder: Path) -> Callable[[], Field]:
    return lambda: np.zeros((*pre.GetSize()[::-1], 3), np.float32)


def project(pre: sitk.Image, post: sitk.Image, folder: Path, **options: str) -> Callable[[], Field]:
    result = breastdce.register(pre, post, **options)
    return lambda: field_of(result.transform, pre)


def elastix(pre: sitk.Image, post: sitk.Image, folder: Path) -> Callable[[], Field]:
    """With the settings of SlicerElastix's breast DCE preset (model zoo Par0032)."""
    import itk

    parameters = itk.ParameterObject.New()
    for transform, iterations, count in (("EulerTransform", 250, 10000), ("BSplineTransform", 500, 5000)):
        stage = {
            "Registration": "MultiResolutionRegistration",
            "Transform": transform,
            "Metric": "AdvancedMattesMutualInformation",
            "NumberOfHistogramBins": 32,
            "Optimizer": "AdaptiveStochasticGradientDescent",
            "MaximumNumberOfIterations": iterations,
            "ImageSampler": "Random",
            "NumberOfSpatialSamples": count,
            "NewSamplesEveryIteration": "true",
            "FixedImagePyramid": "FixedRecursiveImagePyramid",
            "MovingImagePyramid": "MovingRecursiveImagePyramid",
            "NumberOfResolutions": 3,
            "FinalGridSpacingInPhysicalUnits": 40,
            "AutomaticScalesEstimation": "true",
            "Interpolator": "LinearInterpolator",
            "ResampleInterpolator": "FinalBSplineInterpolator",
            "FinalBSplineInterpolationOrder": 1,
            "WriteResultImage": str(transform == "BSplineTransform").lower(),
        }
        parameters.AddParameterMap({key: [str(value)] for key, value in stage.items()})
    fixed, moving = (itk.imread(path, itk.F) for path in _write_pair(pre, post, folder))
    _, found = itk.elastix_registration_method(fixed, moving, parameter_object=parameters)
    return lambda: itk.array_from_image(itk.transformix_deformation_field(moving, found, output_directory=str(folder)))


def greedy(pre: sitk.Image, post: sitk.Image, folder: Path, *, flags: str) -> Callable[[], Field]:
    from picsl_greedy import GreedyFloat3D

    tool = GreedyFloat3D()
    fixed, moving = (sitk.Cast(image, sitk.sitkFloat32) for image in (pre, post))
    tool.execute(f"-V 0 -i fixed moving {flags} -wp 0 -o warp", fixed=fixed, moving=moving, warp=None)
    tool.execute("-V 0 -rf fixed -rm moving corrected -r warp", corrected=None)
    return lambda: sitk.GetArrayFromImage(tool["warp"]).astype(np.float32)


CONTESTANTS: dict[str, Contestant] = {
    "uncorrected": uncorrected,
    **{method: partial(project, method=method) for method in METHODS},
    "elastix-breast": elastix,
    # Settings chosen on the simulated suite, in the peer's favour.
    "greedy-tuned": partial(greedy, flags="-m NCC 2x2x2 -n 100x50x10 -s 10mm 1mm -e 0.5"),
}
