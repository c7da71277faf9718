"""The compiled kernel. Its source, with the reasons for its design, is in `src/kernel`."""

from tokenmill._kernel_stubs.arrays import *
from tokenmill._kernel_stubs.buffers import *
from tokenmill._kernel_stubs.cells import *
from tokenmill._kernel_stubs.count import *
from tokenmill._kernel_stubs.documents import *
from tokenmill._kernel_stubs.encode import *
from tokenmill._kernel_stubs.fates import *
from tokenmill._kernel_stubs.files import *
from tokenmill._kernel_stubs.measures import *
from tokenmill._kernel_stubs.rows import *
from tokenmill._kernel_stubs.split import *
from tokenmill._kernel_stubs.statistics import *
from tokenmill._kernel_stubs.train import *
from tokenmill._kernel_stubs.verify import *
from tokenmill._kernel_stubs.vocabulary import *
