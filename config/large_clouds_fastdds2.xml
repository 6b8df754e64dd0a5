<?xml version="1.0" encoding="UTF-8"?>
<!--
  Fast DDS's shared-memory segment holds 512 kB by default, so a best-effort cloud of several
  megabytes overwrites itself on the way. Give this file to the publisher and the subscriber in
  FASTRTPS_DEFAULT_PROFILES_FILE. It is for Jazzy: each version of Fast DDS refuses the other's name
  for the heartbeat.
-->
<dds xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>large_shared_memory</transport_id>
        <type>SHM</type>
        <segment_size>33554432</segment_size>
        <port_queue_capacity>2048</port_queue_capacity>
      </transport_descriptor>
      <!-- Other hosts are still reached by UDP. -->
      <transport_descriptor>
        <transport_id>udp</transport_id>
        <type>UDPv4</type>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="large_clouds" is_default_profile="true">
      <rtps>
        <userTransports>
          <transport_id>large_shared_memory</transport_id>
          <transport_id>udp</transport_id>
        </userTransports>
        <useBuiltinTransports>false</useBuiltinTransports>
      </rtps>
    </participant>
    <!-- A reliable cloud whose end is lost waits for the next heartbeat: 3 s by default. -->
    <data_writer profile_name="prompt_repair" is_default_profile="true">
      <times>
        <heartbeatPeriod>
          <sec>0</sec>
          <nanosec>100000000</nanosec>
        </heartbeatPeriod>
      </times>
    </data_writer>
  </profiles>
</dds>
