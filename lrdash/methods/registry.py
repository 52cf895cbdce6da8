"""The methods by name, in menu order. A comparison breaks ties in favour of the earlier method."""

from lrdash.methods.base import Method
from lrdash.methods.elastic_net import ElasticNet
from lrdash.methods.gradient_descent import GradientDescent
from lrdash.methods.lars import LARS
from lrdash.methods.lasso import Lasso
from lrdash.methods.lwlr import LWLR
from lrdash.methods.ols import OLS
from lrdash.methods.ridge import Ridge
from lrdash.methods.stagewise import Stagewise

METHODS: dict[str, type[Method]] = {
    method.name: method
    for method in (OLS, GradientDescent, LWLR, Ridge, Lasso, ElasticNet, LARS, Stagewise)
}
