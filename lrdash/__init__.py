"""Eight linear regression methods on your own data. docs/api.md is the reference."""

from lrdash.api import compare, fit, forecast, select_model
from lrdash.data.derivations import Bins, Difference, Lag, RowMean
from lrdash.data.structure import Groups, Time
from lrdash.methods.elastic_net import ElasticNet
from lrdash.methods.gradient_descent import GradientDescent
from lrdash.methods.lars import LARS
from lrdash.methods.lasso import Lasso
from lrdash.methods.lwlr import LWLR
from lrdash.methods.ols import OLS
from lrdash.methods.ridge import Ridge
from lrdash.methods.stagewise import Stagewise
from lrdash.publishing import model_table, write_report
from lrdash.readers import read_table
from lrdash.saving import load, save
from lrdash.utils.errors import DataError

__all__ = [
    "LARS",
    "LWLR",
    "OLS",
    "Bins",
    "DataError",
    "Difference",
    "ElasticNet",
    "GradientDescent",
    "Groups",
    "Lag",
    "Lasso",
    "Ridge",
    "RowMean",
    "Stagewise",
    "Time",
    "compare",
    "fit",
    "forecast",
    "load",
    "model_table",
    "read_table",
    "save",
    "select_model",
    "write_report",
]
