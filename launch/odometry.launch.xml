<!-- LiDAR odometry, without a map. It takes the arguments of icp.launch.py. -->
<launch>
  <arg name="fixed_frame" default="icp_odom" description="The fixed frame of RViz."/>
  <include file="$(find-pkg-share icp_registration)/launch/icp.launch.py">
    <arg name="profile" value="odometry.yaml"/>
  </include>
</launch>
