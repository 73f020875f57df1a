"""Maps, waits for a file, then reduces. It says whether the same processes were its executors throughout."""

import os
import sys
import time
from operator import add
from pathlib import Path

from pyspark import SparkContext


def executor_of(_: object) -> str:
    return os.environ["CONTAINER_ID"]


spark = SparkContext(appName="patient")
sums = spark.parallelize(range(1000), 2).map(lambda number: (number % 3, number)).reduceByKey(add)
sums.count()
before = set(sums.map(executor_of).collect())
print("mapped", flush=True)
while not Path(sys.argv[1]).exists():
    time.sleep(0.1)
print(sorted(sums.collect()))
print("same executors:", set(sums.map(executor_of).collect()) == before)
spark.stop()
