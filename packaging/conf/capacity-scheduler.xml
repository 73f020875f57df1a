<?xml version="1.0"?>
<!-- One queue, which has the whole cluster. `heddle admin refresh queues` applies a change. -->
<configuration>
  <property><name>yarn.scheduler.capacity.root.queues</name><value>default</value></property>
  <property><name>yarn.scheduler.capacity.root.default.capacity</name><value>100</value></property>

  <!-- With the default of 0.1, a small cluster runs one app at a time. -->
  <property><name>yarn.scheduler.capacity.maximum-am-resource-percent</name><value>0.5</value></property>
</configuration>
