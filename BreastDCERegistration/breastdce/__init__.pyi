from breastdce import analysis as analysis
from breastdce import job as job
from breastdce import phantom as phantom
from breastdce import report as report
from breastdce import tables as tables
from breastdce import views as views
from breastdce import visits as visits
from breastdce import warmup as warmup
from breastdce.batch import run_batch as run_batch
from breastdce.comparing import compare as compare
from breastdce.correction.alignment import align as align
from breastdce.correction.whole_exam import correct as correct
from breastdce.errors import BreastDCEError as BreastDCEError
from breastdce.errors import Cancelled as Cancelled
from breastdce.exam import Exam as Exam
from breastdce.io import read_exam as read_exam
from breastdce.job import run_job as run_job
from breastdce.node import NodeOptions as NodeOptions
from breastdce.node import listen as listen
from breastdce.options import JobOptions as JobOptions
from breastdce.output import read_result as read_result
from breastdce.phantom import make_phantom as make_phantom
from breastdce.registration.pair import register as register
from breastdce.remeasuring import measure as measure
from breastdce.sending import send as send
from breastdce.settings import Settings as Settings

__version__: str
