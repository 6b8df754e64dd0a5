<!-- Find the pose of one LiDAR in the frame of another. It takes the arguments of icp.launch.py. -->
<launch>
  <include file="$(find-pkg-share icp_registration)/launch/icp.launch.py">
    <arg name="profile" value="calibration.yaml"/>
  </include>
</launch>
