<?xml version="1.0"?>
<!-- A cluster of one host, on loopback. `heddle check` finds the mistakes in this folder. -->
<configuration>
  <!-- For more hosts, set these two keys, and change yarn.nodemanager.address below to 0.0.0.0:8041.
       That opens the ports of both daemons. Without Kerberos, whoever reaches them can run commands.
  <property><name>yarn.resourcemanager.hostname</name><value>rm.example.org</value></property>
  <property><name>heddle.allowed-networks</name><value>192.0.2.0/24</value></property>
  -->

  <!-- The daemons' state, caches and work folders go under the first, and containers' logs in the second. -->
  <property><name>hadoop.tmp.dir</name><value>/var/lib/heddle</value></property>
  <property><name>yarn.nodemanager.log-dirs</name><value>/var/log/heddle/userlogs</value></property>

  <!-- Apps outlive a restart of the RM. -->
  <property><name>yarn.resourcemanager.recovery.enabled</name><value>true</value></property>

  <!-- Containers outlive a restart of the NM, which needs a fixed port for that. -->
  <property><name>yarn.nodemanager.recovery.enabled</name><value>true</value></property>
  <property><name>yarn.nodemanager.recovery.supervised</name><value>true</value></property>
  <property><name>yarn.nodemanager.address</name><value>localhost:8041</value></property>

  <!-- If cgroups are turned on, theirs must lie in the part that systemd delegates to the NM. -->
  <property>
    <name>yarn.nodemanager.linux-container-executor.cgroups.hierarchy</name>
    <value>/system.slice/heddle-nm.service/containers</value>
  </property>
</configuration>
