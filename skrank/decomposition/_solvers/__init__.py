"""The solvers. To add an alternating one, write its `propose` in a new file and list it here."""

from skrank.decomposition._solvers import adagrad, gd, minibatch, nolips, sgd, svrg

PROPOSALS = {
    "gd": gd.propose,
    "sgd": sgd.propose,
    "minibatch": minibatch.propose,
    "svrg": svrg.propose,
    "adagrad": adagrad.propose,
    "nolips": nolips.propose,
}
