"""Lets another Python process join the tests' Spark, as a notebook joins one. Its own would take long to warm up.

As a program, it joins and then runs a script: python -P lent_spark.py SCRIPT ARGUMENTS
"""

import os
import runpy
import sys
from unittest import mock

from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

LAUNCHER = [sys.executable, "-P", __file__]
VARIABLE = "LENT_SPARK"


def lend(spark):
    """The variables with which a process can `join`."""
    gateway = spark.sparkContext._gateway.gateway_parameters
    return {VARIABLE: f"{gateway.port} {gateway.auth_token}", "PYSPARK_PYTHON": spark.sparkContext.pythonExec}


def join(variables=os.environ):
    """Gives this process a session of its own in the lent Spark, if one is lent."""
    if VARIABLE not in variables:
        return
    os.environ["PYSPARK_PYTHON"] = variables["PYSPARK_PYTHON"]
    port, secret = variables[VARIABLE].split()
    with mock.patch.dict(os.environ, PYSPARK_GATEWAY_PORT=port, PYSPARK_GATEWAY_SECRET=secret):
        gateway = launch_gateway()
    session = gateway.jvm.org.apache.spark.sql.SparkSession.getDefaultSession().get().newSession()
    context = gateway.jvm.JavaSparkContext(session.sparkContext())
    SparkSession(SparkContext(gateway=gateway, jsc=context, conf=SparkConf(_jconf=context.getConf())), session)


if __name__ == "__main__":
    join()
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
