<?xml version="1.0" ?>
<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device.dtd">
<nvidia_smi_log>
	<driver_version>418.87.01</driver_version>
	<cuda_version>10.1</cuda_version>
	<attached_gpus>1</attached_gpus>
	<gpu id="00000000:3B:00.0">
		<product_name>Tesla V100-PCIE-16GB</product_name>
		<display_mode>Enabled</display_mode>
		<display_active>Disabled</display_active>
		<persistence_mode>Enabled</persistence_mode>
		<serial>0320000000001</serial>
		<uuid>GPU-aaaaaaaa-1111-2222-3333-444444444444</uuid>
		<minor_number>2</minor_number>
		<vbios_version>88.00.4F.00.09</vbios_version>
		<pci>
			<pci_gpu_link_info>
				<pcie_gen>
					<max_link_gen>3</max_link_gen>
					<current_link_gen>2</current_link_gen>
				</pcie_gen>
				<link_widths>
					<max_link_width>16x</max_link_width>
					<current_link_width>8x</current_link_width>
				</link_widths>
			</pci_gpu_link_info>
			<replay_counter>17</replay_counter>
			<tx_util>1200 KB/s</tx_util>
			<rx_util>34000 KB/s</rx_util>
		</pci>
		<fan_speed>N/A</fan_speed>
		<performance_state>P2</performance_state>
		<clocks_throttle_reasons>
			<clocks_throttle_reason_gpu_idle>Not Active</clocks_throttle_reason_gpu_idle>
			<clocks_throttle_reason_applications_clocks_setting>Not Active</clocks_throttle_reason_applications_clocks_setting>
			<clocks_throttle_reason_sw_power_cap>Active</clocks_throttle_reason_sw_power_cap>
			<clocks_throttle_reason_hw_slowdown>Not Active</clocks_throttle_reason_hw_slowdown>
			<clocks_throttle_reason_hw_thermal_slowdown>Not Active</clocks_throttle_reason_hw_thermal_slowdown>
			<clocks_throttle_reason_hw_power_brake_slowdown>Not Active</clocks_throttle_reason_hw_power_brake_slowdown>
			<clocks_throttle_reason_sync_boost>Not Active</clocks_throttle_reason_sync_boost>
			<clocks_throttle_reason_sw_thermal_slowdown>Not Active</clocks_throttle_reason_sw_thermal_slowdown>
			<clocks_throttle_reason_display_clocks_setting>Not Active</clocks_throttle_reason_display_clocks_setting>
		</clocks_throttle_reasons>
		<fb_memory_usage>
			<total>16130 MiB</total>
			<used>9000 MiB</used>
			<free>7130 MiB</free>
		</fb_memory_usage>
		<bar1_memory_usage>
			<total>16384 MiB</total>
			<used>6 MiB</used>
			<free>16378 MiB</free>
		</bar1_memory_usage>
		<compute_mode>Exclusive_Process</compute_mode>
		<utilization>
			<gpu_util>93 %</gpu_util>
			<memory_util>48 %</memory_util>
			<encoder_util>2 %</encoder_util>
			<decoder_util>4 %</decoder_util>
		</utilization>
		<ecc_mode>
			<current_ecc>Enabled</current_ecc>
			<pending_ecc>Disabled</pending_ecc>
		</ecc_mode>
		<ecc_errors>
			<volatile>
				<single_bit>
					<device_memory>3</device_memory>
					<l1_cache>2</l1_cache>
					<l2_cache>1</l2_cache>
					<total>6</total>
				</single_bit>
				<double_bit>
					<device_memory>1</device_memory>
					<l1_cache>0</l1_cache>
					<l2_cache>0</l2_cache>
					<total>1</total>
				</double_bit>
			</volatile>
			<aggregate>
				<single_bit>
					<device_memory>30</device_memory>
					<l1_cache>20</l1_cache>
					<l2_cache>10</l2_cache>
					<total>60</total>
				</single_bit>
				<double_bit>
					<device_memory>2</device_memory>
					<l1_cache>0</l1_cache>
					<l2_cache>0</l2_cache>
					<total>2</total>
				</double_bit>
			</aggregate>
		</ecc_errors>
		<retired_pages>
			<multiple_single_bit_retirement>
				<retired_count>5</retired_count>
			</multiple_single_bit_retirement>
			<double_bit_retirement>
				<retired_count>2</retired_count>
			</double_bit_retirement>
			<pending_retirement>Yes</pending_retirement>
		</retired_pages>
		<temperature>
			<gpu_temp>71 C</gpu_temp>
			<gpu_temp_max_threshold>90 C</gpu_temp_max_threshold>
			<gpu_temp_slow_threshold>87 C</gpu_temp_slow_threshold>
			<gpu_temp_max_gpu_threshold>83 C</gpu_temp_max_gpu_threshold>
			<memory_temp>68 C</memory_temp>
			<gpu_temp_max_mem_threshold>85 C</gpu_temp_max_mem_threshold>
		</temperature>
		<power_readings>
			<power_draw>201.25 W</power_draw>
			<power_limit>250.00 W</power_limit>
			<default_power_limit>245.00 W</default_power_limit>
			<enforced_power_limit>225.00 W</enforced_power_limit>
			<min_power_limit>100.00 W</min_power_limit>
			<max_power_limit>255.00 W</max_power_limit>
		</power_readings>
		<clocks>
			<graphics_clock>1230 MHz</graphics_clock>
			<sm_clock>1245 MHz</sm_clock>
			<mem_clock>877 MHz</mem_clock>
			<video_clock>1110 MHz</video_clock>
		</clocks>
		<max_clocks>
			<graphics_clock>1365 MHz</graphics_clock>
			<sm_clock>1380 MHz</sm_clock>
			<mem_clock>878 MHz</mem_clock>
			<video_clock>1237 MHz</video_clock>
		</max_clocks>
		<processes>
			<process_info>
				<pid>4321</pid>
				<type>C</type>
				<process_name>python train.py --tag a:b</process_name>
				<used_memory>8989 MiB</used_memory>
			</process_info>
		</processes>
	</gpu>
</nvidia_smi_log>
