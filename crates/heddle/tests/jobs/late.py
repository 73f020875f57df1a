"""Counts the words of a file on HDFS, once so many seconds have passed. It says which users' processes read it."""

import os
import sys
import time
from operator import add

from pyspark import SparkContext

due = time.monotonic() + float(sys.argv[1])
spark = SparkContext(appName="late")
time.sleep(max(0, due - time.monotonic()))
words = spark.textFile("/words", 1)
counts = sorted(words.map(lambda word: (word, 1)).reduceByKey(add).collect())
print(counts, "read by", set(words.map(lambda _: os.getuid()).collect()))
spark.stop()
