"""Counts words with Spark.

heddle up -- spark-submit --master yarn examples/job.py
heddle up -- spark-submit --master yarn --deploy-mode cluster examples/job.py
"""

from operator import add

from pyspark.sql import SparkSession

LINES = ["over one under one", "over two under two", "over and over"]


def main() -> None:
    spark = SparkSession.builder.appName("word count").getOrCreate()
    words = spark.sparkContext.parallelize(LINES).flatMap(str.split)
    for word, count in sorted(words.map(lambda word: (word, 1)).reduceByKey(add).collect()):
        print(word, count)
    spark.stop()


if __name__ == "__main__":
    main()
